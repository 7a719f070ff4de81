// Makes an element like a fresh copy of it by changing only what differs, which keeps scroll, focus and selection.
// Elements are matched by id or data-key. One whose copy has data-own is left as it is.

export function morph(element, fresh) {
  const focused = document.activeElement;
  update(element, fresh);
  // An element that moved has lost the focus.
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

const identity = (node) => (node.getAttribute?.("id") ?? "") + (node.getAttribute?.("data-key") ?? "");
const key = (node) => `${node.nodeName} ${identity(node) || purpose(node) || (node.classList?.[0] ?? "")}`;

// A control may have the focus, a tick or half a click, so it must never turn into one that does something else.
function purpose(node) {
  if (node.type === "checkbox") return `${node.name} ${node.value}`;
  const { post, method, action, task, alert, date, iteration } = node.dataset ?? {};
  return post && [post, method, action, task, alert, date, iteration].join();
}

function update(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
  } else if (!fresh.hasAttribute("data-own") && !node.isEqualNode(fresh)) {
    updateAttributes(node, fresh);
    updateChildren(node, fresh);
  }
}

function updateAttributes(element, fresh) {
  for (const name of new Set([...element.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === element.getAttribute(name)) continue;
    if (value === null) element.removeAttribute(name);
    else element.setAttribute(name, value);
    // A control that someone has touched no longer follows its attributes.
    if (name === "checked" || name === "selected") element[name] = value !== null;
    if (name === "value" && element.nodeName === "INPUT" && element !== document.activeElement) element.value = value ?? "";
  }
}

function updateChildren(element, fresh) {
  const candidates = Map.groupBy(element.childNodes, key);
  const pairs = [...fresh.childNodes].map((child) => [candidates.get(key(child))?.shift(), child]);
  for (const unmatched of [...candidates.values()].flat()) unmatched.remove();
  let cursor = element.firstChild;
  for (const [match, child] of pairs) {
    // An element that is moved forgets its scroll, so the text around it moves instead.
    while (match?.nodeType === Node.ELEMENT_NODE && cursor.nodeType !== Node.ELEMENT_NODE) {
      const text = cursor;
      cursor = cursor.nextSibling;
      element.append(text);
    }
    if (match && match === cursor) cursor = cursor.nextSibling;
    else element.insertBefore(match ?? child, cursor);
    if (match) update(match, child);
  }
}
