import type { Schemas } from '../../api/client';

export const stateOf = ({ state, healthy }: Schemas['Instance']) =>
  state === 'running' && healthy === false ? 'unhealthy' : state;

export const imagesOf = ({ tasks }: Schemas['Instance']) =>
  [...new Set(tasks.flatMap((task) => task.image ?? []))].join(', ');

export const noteOf = ({ tasks, failure }: Schemas['Instance']) =>
  failure ?? tasks.map((task) => `${task.name}: ${task.cause ?? task.message}`).join('; ');
