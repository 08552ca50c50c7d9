// Building and updating the page. A string is only ever a text node or an attribute's value.

export const $ = (selector, root = document) => root.querySelector(selector);

const SVG_TAGS = new Set(["svg", "g", "path", "line", "circle"]);

/** h("p.hint", {title}, "text", node, [nodes]). False and null children and attributes are left out. */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  node.classList.add(...classes);
  const {
    onclick,
    onchange,
    vars = {},
    ...attributes
  } = children[0]?.constructor === Object ? children.shift() : {};
  for (const [attribute, value] of Object.entries(attributes).filter(([, value]) => present(value))) {
    node.setAttribute(attribute, value);
  }
  for (const [variable, value] of Object.entries(vars)) node.style.setProperty(`--${variable}`, value);
  node.onclick = onclick ?? null;
  node.onchange = onchange ?? null;
  node.append(...children.flat(Infinity).filter(present));
  return node;
}

const present = (value) => value !== false && value !== null && value !== undefined;

/**
 * Give `parent` these children, keeping the nodes that it has where it can, so that a refresh moves neither
 * the focus nor a screen reader. Siblings of one tag are told apart by `data-key`.
 */
export function render(parent, ...children) {
  adopt(parent, [...h("div", children).childNodes]);
}

function adopt(parent, wanted) {
  const spare = [...parent.childNodes];
  const nodes = wanted.map((node) => {
    const at = spare.findIndex(
      (old) => old.nodeName === node.nodeName && old.dataset?.key === node.dataset?.key,
    );
    return at < 0 ? node : update(spare.splice(at, 1)[0], node);
  });
  for (const node of spare) node.remove();
  nodes.forEach((node, at) => {
    if (parent.childNodes[at] !== node) parent.insertBefore(node, parent.childNodes[at] ?? null);
  });
}

function update(old, node) {
  if (old instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    const value = node.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue; // `open` is the user's to change
    if (name === "style")
      old.style.cssText = node.style.cssText; // the policy forbids the attribute
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  old.onclick = node.onclick;
  old.onchange = node.onchange;
  adopt(old, [...node.childNodes]);
  return old;
}

/** `choices` are [value, text] pairs. The choice that was made stays, if it is still there. */
export function offer(select, choices) {
  const chosen = select.value;
  render(
    select,
    choices.map(([value, text]) => h("option", { value, "data-key": value }, text)),
  );
  if (choices.some(([value]) => String(value) === chosen)) select.value = chosen;
}
