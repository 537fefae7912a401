for (const graph of document.querySelectorAll("svg.flame")) {
  const EPSILON = 2e-4;
  const part = (name) => graph.querySelector(name);
  const frames = [...graph.querySelectorAll(".frame")].map((element) => {
    const tooltip = element.firstChild.textContent;
    const [left, width, y] = ["x", "width", "y"].map((key) => parseFloat(element.getAttribute(key)));
    return { element, tooltip, left, width, y, name: tooltip.slice(0, tooltip.lastIndexOf(": ")) };
  });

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
    part(".reset").classList.toggle("hidden", target === frames[0]);
  };

  const search = (query) => {
    let pattern = null;
    try {
      pattern = new RegExp(query, "i");
    } catch {
      // Not a pattern, so it only matches as plain text.
    }
    const matches = new Set(
      frames.filter(({ name }) => query && (name.includes(query) || pattern?.test(name))),
    );
    for (const frame of frames) frame.element.classList.toggle("match", matches.has(frame));
    // A match that sits on another counts once.
    let covered = 0;
    let edge = 0;
    for (const { left, width } of [...matches].sort((a, b) => a.left - b.left)) {
      covered += Math.max(left + width - Math.max(left, edge), 0);
      edge = Math.max(edge, left + width);
    }
    part(".matched").textContent = query ? `Matched: ${covered.toFixed(1)}%` : "";
  };

  for (const frame of frames) {
    frame.element.addEventListener("click", () => zoom(frame));
    frame.element.addEventListener("mouseover", () => (part(".details").textContent = frame.tooltip));
  }
  part(".reset").addEventListener("click", () => zoom(frames[0]));
  part("input").addEventListener("input", (event) => search(event.target.value));
}
