import type { Schemas } from './api/client';

const number = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });

export const count = (n: number) => number.format(n);
export const plural = (n: number, noun: string) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
export const cpu = (mhz: number) => (mhz < 1000 ? `${mhz} MHz` : `${count(mhz / 1000)} GHz`);
export const memory = (mb: number) => (mb < 1024 ? `${mb} MiB` : `${count(mb / 1024)} GiB`);
export const compute = (it: Schemas['Compute']) => `${cpu(it.cpuMhz)} · ${memory(it.memoryMb)}`;
export const shortId = (id: string) => id.slice(0, 8);
export const shortCommit = (commit: string) => commit.slice(0, 7);
export const sentence = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

/** `rolledBack` reads as `rolled back`. */
export const words = (name: string) => name.replace(/[A-Z]/g, (it) => ` ${it.toLowerCase()}`);

const UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['m', 60],
  ['s', 1],
] as const;

export function relative(time: number, now: number): string {
  const seconds = Math.abs(now - time) / 1000;
  const unit = UNITS.find(([, size]) => seconds >= size);
  if (!unit) return 'just now';
  const span = `${Math.floor(seconds / unit[1])}${unit[0]}`;
  return time < now ? `${span} ago` : `in ${span}`;
}
