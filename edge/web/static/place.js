// What is being looked at lives in the address, so a view can be bookmarked, and Back works.

export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function link(changes) {
  const kept = Object.entries({ ...place(), ...changes }).filter(([, value]) => value);
  return `#?${new URLSearchParams(kept)}`;
}

export const machineLink = (machine) => link({ machine, signals_page: null });
