/** In a page, asks the user before an unload while `wouldLose`. Returns the function that stops it. */
export function guardUnload(wouldLose: () => boolean): () => void {
  if (!("onbeforeunload" in globalThis)) return () => undefined;
  const ask = (event: Event) => {
    if (wouldLose()) event.preventDefault();
  };
  addEventListener("beforeunload", ask);
  return () => {
    removeEventListener("beforeunload", ask);
  };
}
