/** Light or dark: the system's, unless the user has chosen the other. */

const STORED = 'nomadpaas.theme.1';
const root = document.documentElement.dataset;

root.theme = localStorage.getItem(STORED) ?? 'system';

export function switchTheme() {
  const other = matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark';
  root.theme = root.theme === other ? 'system' : other;
  localStorage.setItem(STORED, root.theme);
}
