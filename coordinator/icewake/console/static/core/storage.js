// The browser's storage. Where that is forbidden or full, the console works on, and only forgets.

export function recall(name, storage = "localStorage") {
  try {
    return JSON.parse(window[storage].getItem(`icewake.${name}`));
  } catch {
    return null;
  }
}

export function remember(name, value, storage = "localStorage") {
  try {
    if (value === null) window[storage].removeItem(`icewake.${name}`);
    else window[storage].setItem(`icewake.${name}`, JSON.stringify(value));
  } catch {
    // It is forgotten.
  }
}
