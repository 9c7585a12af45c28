// Ticks, copying and keys. Commands are joined from words that the server has already quoted for a shell.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// Gives [load, save] for a list that outlasts paging, filtering and going back, for as long as the tab is open.
function memory(name) {
  const key = `evh ticks ${document.querySelector(".brand").textContent} ${name}`;
  try {
    const storage = sessionStorage;
    return [() => JSON.parse(storage.getItem(key)) ?? [], (values) => storage.setItem(key, JSON.stringify(values))];
  } catch {
    // The browser allows no storage here.
  }
  let kept = [];
  return [() => kept, (values) => (kept = values)];
}

for (const section of all("[data-ticks]")) {
  const [load, save] = memory(section.dataset.ticks);
  let ticked;
  const choice = section.querySelector("[data-choice]");
  const [loadChoice, saveChoice] = memory(`${section.dataset.ticks} #for`);
  const boxes = all("[data-words]", section);
  const set = (box, on) => ticked[on ? "add" : "delete"](box.dataset.words);

  const show = () => {
    for (const box of boxes) box.checked = ticked.has(box.dataset.words);
    for (const box of all("[data-all]", section)) box.checked = boxes.every((each) => each.checked);
    for (const code of all("[data-command]", section)) code.textContent = [code.dataset.start ?? choice.value, ...ticked].join(" ");
    for (const count of all("[data-count]", section)) count.textContent = ticked.size;
    for (const hint of all("[data-until-ticked]", section)) hint.hidden = ticked.size > 0;
    section.querySelector("[data-commands]").hidden = ticked.size === 0;
    save([...ticked]);
  };

  section.addEventListener("change", ({ target }) => {
    if (target.matches("[data-all]")) boxes.forEach((box) => set(box, target.checked));
    if (target.matches("[data-words]")) set(target, target.checked);
    if (target === choice) saveChoice([choice.value]);
    show();
  });
  section.querySelector("[data-clear]")?.addEventListener("click", () => {
    ticked.clear();
    show();
  });
  // Going back may show this page as it was left, while a later one has changed the ticks.
  const restore = () => {
    const present = new Set(boxes.map((box) => box.dataset.words));
    ticked = new Set(load().filter((words) => !("onePage" in section.dataset) || present.has(words)));
    const [chosen] = loadChoice();
    if ([...choice.options].some((option) => option.value === chosen)) choice.value = chosen;
    show();
  };
  addEventListener("pageshow", restore);
  restore();
}

// The keyboard can reach whatever scrolls.
function markScrollers() {
  for (const box of all(".card, pre, dd, .command code, [data-scrolls]")) {
    if (box.scrollWidth > box.clientWidth || box.scrollHeight > box.clientHeight) box.tabIndex = 0;
  }
}
for (const event of ["pageshow", "resize", "toggle", "change"]) addEventListener(event, markScrollers, true);

// Going back restores what was last typed into a form, which is the state of the later page.
addEventListener("pageshow", () => all("form").forEach((form) => form.reset()));

async function copy(button) {
  const code = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(code);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("[data-back]")) history.back();
  for (const menu of all(".menu[open]")) menu.open = menu.contains(target);
});

// Empty boxes stay out of the address.
for (const form of all("form.controls")) {
  form.addEventListener("change", ({ target }) => {
    if (target.matches("select") && !target.closest(".menu")) form.requestSubmit();
  });
  form.addEventListener("formdata", ({ formData }) => {
    const kept = [...formData].filter(([, value]) => value);
    for (const key of new Set(formData.keys())) formData.delete(key);
    for (const [key, value] of kept) formData.append(key, value);
  });
}

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("select, input:not([type=checkbox])");
  if (event.ctrlKey || event.metaKey || event.altKey || (typing && event.key !== "Escape")) return;
  const rows = all("[data-row]");
  const row = event.target.closest("[data-row]");
  const move = (by) => rows[row ? rows.indexOf(row) + by : 0]?.querySelector("[data-open]").focus();
  const action = {
    j: () => move(1),
    k: () => move(-1),
    x: () => row?.querySelector("[data-words]")?.click(),
    n: () => document.querySelector("[rel=next]")?.click(),
    p: () => document.querySelector("[rel=prev]")?.click(),
    "/": () => document.querySelector("[data-search]")?.focus(),
    Escape: () => {
      all(".menu[open]").forEach((menu) => (menu.open = false));
      event.target.blur();
    },
  }[event.key];
  if (action) {
    event.preventDefault();
    action();
  }
});
