// The sheet's grid and form. `all` and `memory` come from evh.js.
"use strict";

// A grid that fits across scrolls with the page. A wider one scrolls in its own box.
const rowsBox = document.querySelector(".rows");
if (rowsBox) {
  const fit = () => rowsBox.classList.toggle("fits", rowsBox.firstElementChild.offsetWidth <= rowsBox.clientWidth);
  addEventListener("resize", fit);
  fit();

  // A click on a row's input or answers opens its item, unless it selects text.
  rowsBox.addEventListener("click", ({ target, ctrlKey, metaKey }) => {
    if (!getSelection().isCollapsed || ctrlKey || metaKey) return;
    if (target.closest(".clamp, .answer")) target.closest("[data-row]")?.querySelector("[data-open]").click();
  });
}

// Filtering and sorting keep the reader's distance from the rows, and paging goes back to the first row.
{
  const toolbar = document.querySelector("#rows");
  const dataset = document.querySelector("[data-ticks]").dataset.ticks;
  const [load, save] = memory("#place");
  const [lastDataset, distance, lastBy] = load();
  const by = new URLSearchParams(location.search).get("by");
  const isNewVisit = performance.getEntriesByType("navigation")[0].type === "navigate";
  const cameFromHere = /\/sheet[^/?]*(\?|$)/.test(document.referrer) && lastDataset === dataset;
  if (isNewVisit && cameFromHere && !location.hash) {
    const groups = by !== lastBy && document.querySelector("#groups");
    if (groups) groups.scrollIntoView();
    else if (distance !== null) scrollTo(0, toolbar.offsetTop - distance);
  }
  addEventListener("pagehide", () => save([dataset, scrollY ? Math.max(toolbar.offsetTop - scrollY, 12) : null, by]));
}

const rejected = document.querySelector("#rejected");
if (rejected) {
  rejected.scrollIntoView({ block: "nearest" });
  document.querySelector("input[aria-invalid]")?.focus();
}

// A list of runs that was left alone stays out of the address, so that the link goes on showing every arm.
document.querySelector("#rows form")?.addEventListener("formdata", ({ formData, target }) => {
  const isUntouched = (box) => box.checked === box.defaultChecked && !("named" in box.dataset);
  if (all("[name=runs]", target).every(isUntouched)) formData.delete("runs");
});
