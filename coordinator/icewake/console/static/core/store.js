// Values that outlive a component.
import { useLayoutEffect, useState } from "preact/hooks";

export function createStore(value) {
  const store = {
    value,
    listeners: new Set(),
    set(next) {
      store.value = next;
      for (const listener of [...store.listeners]) listener();
    },
  };
  return store;
}

export function useStore(store) {
  const [, redraw] = useState();
  const shown = store.value;
  useLayoutEffect(() => {
    const listener = () => redraw({});
    store.listeners.add(listener);
    if (store.value !== shown) listener();
    return () => store.listeners.delete(listener);
  }, [store]);
  return shown;
}
