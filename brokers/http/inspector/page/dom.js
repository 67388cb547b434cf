// Building the page. Text only ever goes in as text.

export const byId = (id) => document.getElementById(id);

export function element(tag, className = "", ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

// Leaves text that has not changed alone, so that a selection survives.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Gives `parent` a child for each item, reusing those that it has.
export function showList(parent, items, make, update) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  while (parent.children.length < items.length) parent.append(make());
  items.forEach((item, index) => update(parent.children[index], item, index));
}

export function showChoices(select, names, chosen) {
  showList(
    select,
    names,
    () => element("option"),
    (option, name) => {
      if (option.getAttribute("value") !== name) option.value = option.textContent = name;
    },
  );
  if (select.value !== chosen) select.value = chosen;
  select.disabled = names.length === 0;
}

export function showPill(node, text, tone = "") {
  node.className = `pill ${tone}`;
  setText(node, text);
}
