// How names in the data find their columns.

/** Letter case and surrounding spaces do not count, and a space stands for an underscore. */
export function looseName(name: string): string {
  return name.trim().toLowerCase().replaceAll(' ', '_');
}

/** Where `name` is among `names`, or -1. The exact spelling wins over any other. */
export function indexOfName(names: readonly string[], name: string): number {
  const exact = names.indexOf(name);
  if (exact >= 0) return exact;
  const loose = looseName(name);
  return names.findIndex((each) => looseName(each) === loose);
}
