for (const graph of document.querySelectorAll("svg.flame")) {
  const EPSILON = 2e-4;
  const part = (name) => graph.querySelector(name);
  const frames = [...graph.querySelectorAll(".frame")].map((element) => {
    const tooltip = element.firstChild.textContent;
    const [left, width, y] = ["x", "width", "y"].map((key) => parseFloat(element.getAttribute(key)));
    const shares = element.getAttribute("data-shares").split(" ").map(Number);
    const name = tooltip.slice(0, tooltip.lastIndexOf(": "));
    return { element, tooltip, left, width, y, shares, name };
  });
  let zoomed = frames[0];

  const offerReset = () =>
    part(".reset").classList.toggle("hidden", zoomed === frames[0] && !part("input").value);

  const label = ({ element, name }, shown) => {
    element.querySelector("text")?.remove();
    if (shown) {
      const text = document.createElementNS(graph.namespaceURI, "text");
      text.setAttribute("x", 3);
      text.setAttribute("y", 12);
      text.textContent = name;
      element.append(text);
    }
  };

  const holds = (outer, inner) =>
    outer.y >= inner.y &&
    outer.left <= inner.left + EPSILON &&
    outer.left + outer.width >= inner.left + inner.width - EPSILON;

  const zoom = (target) => {
    for (const frame of frames) {
      const inside = holds(target, frame);
      const ancestor = !inside && holds(frame, target);
      const width = inside ? (100 * frame.width) / target.width : 100;
      const left = inside ? (100 * (frame.left - target.left)) / target.width : 0;
      frame.element.classList.toggle("hidden", !inside && !ancestor);
      frame.element.classList.toggle("ancestor", ancestor);
      frame.element.setAttribute("x", `${left}%`);
      frame.element.setAttribute("width", `${width}%`);
      label(frame, (inside || ancestor) && width >= 1.2);
    }
    zoomed = target;
    offerReset();
  };

  const search = (query) => {
    let pattern = null;
    try {
      pattern = new RegExp(query, "i");
    } catch {
      // Not a pattern, so it only matches as plain text.
    }
    const matches = new Set(
      frames.slice(1).filter(({ name }) => query && (name.includes(query) || pattern?.test(name))),
    );
    for (const frame of frames) frame.element.classList.toggle("match", matches.has(frame));
    // A frame comes right before those that it calls. A match above another counts once.
    const totals = frames[0].shares.map(() => 0);
    let counted = null;
    for (const frame of frames) {
      if (counted && frame.y >= counted.y) counted = null;
      if (!counted && matches.has(frame)) {
        counted = frame;
        frame.shares.forEach((share, side) => (totals[side] += share));
      }
    }
    const [first, second] = totals.map((share) => `${(100 * share).toFixed(1)}%`);
    const matched = second ? `${first} before, ${second} after` : first;
    part(".matched").textContent = query ? `Matched: ${matched}` : "";
    offerReset();
  };

  const reset = () => {
    part("input").value = "";
    search("");
    zoom(frames[0]);
  };

  const keepControlsInView = () => {
    const { top, height } = graph.getBoundingClientRect();
    const ROOM_FOR_FRAMES = 60;
    const lowest = height - part(".controls rect").getAttribute("height") - ROOM_FOR_FRAMES;
    const shift = Math.max(Math.min(-top, lowest), 0);
    part(".controls").setAttribute("transform", `translate(0 ${shift})`);
  };

  for (const frame of frames) {
    frame.element.addEventListener("click", () => zoom(frame));
    frame.element.addEventListener("mouseover", () => (part(".details").textContent = frame.tooltip));
  }
  part(".reset").addEventListener("click", reset);
  part("input").addEventListener("input", (event) => search(event.target.value));
  addEventListener("keydown", (event) => event.key === "Escape" && reset());
  addEventListener("scroll", keepControlsInView, { passive: true });
}
