// Mark the box of each formula or table that is too wide, so that tcbook.css can say that it scrolls.
addEventListener("load", async () => {
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  const boxes = "span.math, div.math > mjx-container, .pst-scrollable-table-container, .output.text_html";
  const main = document.querySelector("main");
  const mark = () => {
    const measured = [...main.querySelectorAll(boxes)].map((box) => {
      const width = box.querySelector("mjx-math, table")?.getBoundingClientRect().width;
      return [box, width > box.getBoundingClientRect().width + 2];
    });
    for (const [box, scrolls] of measured) box.classList.toggle("scrolls", scrolls);
  };
  // Its size changes with the window, and when a solution is unfolded.
  new ResizeObserver(() => requestAnimationFrame(mark)).observe(main);
});
