for (const code of document.querySelectorAll(".code")) {
  const [button, text] = [code.querySelector("button"), code.querySelector("pre")];
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(text);
    try {
      await navigator.clipboard.writeText(text.textContent);
      button.textContent = "Copied";
    } catch {
      // A page served without TLS has no clipboard, but the text is selected.
      button.textContent = "Press Ctrl+C";
    }
  });
}

// Paper cannot be unfolded.
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
});
