import type { Schemas } from '../../api/client';

export const stateOf = ({ state, healthy }: Schemas['Instance']) =>
  state === 'running' && healthy === false ? 'unhealthy' : state;
