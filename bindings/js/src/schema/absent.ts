// A struct field with no value reads as zeros, in an object that is marked as standing for none.
// The mark shows through a reactive proxy, and a changed copy does not take it.
const absentMark = Symbol("absent");

export const asAbsent = (zeros: object): object =>
  Object.defineProperty(zeros, absentMark, { value: true });

/** Whether these zeros stand for a struct field with no value. Written back, they stay so. */
export const isAbsent = (struct: unknown): boolean =>
  typeof struct === "object" && struct !== null && absentMark in struct;
