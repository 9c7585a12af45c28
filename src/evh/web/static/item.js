// The item's keys. The keys n and p belong to every page.
"use strict";

const ITEM_KEYS = { ArrowLeft: "a[rel=prev]", ArrowRight: "a[rel=next]", d: "[data-key=d]", u: "[data-key=u]" };

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey || !Object.hasOwn(ITEM_KEYS, key)) return;
  const scrollsSideways = target !== document.body && target.scrollWidth > target.clientWidth;
  if (key.startsWith("Arrow") && scrollsSideways) return;
  document.querySelector(ITEM_KEYS[key])?.click();
});
