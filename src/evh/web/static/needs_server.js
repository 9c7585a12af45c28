// The static catalog puts the address that a link meant after the #.
const wanted = document.querySelector("[data-wanted]");
wanted.querySelector("code").textContent = location.hash.slice(1);
wanted.hidden = location.hash.length < 2;
