export const writeLabels = (labels: Record<string, string>) =>
  Object.entries(labels)
    .map(([key, value]) => `${key}=${value}`)
    .join(', ');

export function readLabels(text: string): Record<string, string> {
  const terms = text
    .split(',')
    .map((term) => term.trim())
    .filter(Boolean);
  const pairs = terms.map((term) => {
    const sign = term.indexOf('=');
    if (sign < 1) throw new Error(`write the label "${term}" as key=value`);
    return [term.slice(0, sign).trim(), term.slice(sign + 1).trim()];
  });
  return Object.fromEntries(pairs);
}
