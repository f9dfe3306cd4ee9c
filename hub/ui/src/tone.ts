import type { Schemas } from './api/client';

/** The colour of each word for a state. Any other is grey. */
const WORDS = {
  'text-good': 'healthy online running ready synced passed create add',
  'text-busy': 'progressing soaking draining moving removing stopping syncing update change',
  'text-warn':
    'degraded rolledBack awaitingApproval paused suspended cordoned drained unhealthy outOfSync orphaned',
  'text-bad': 'failed offline unreachable stopped lost down refused remove blocked',
};

const TONES = new Map(
  Object.entries(WORDS).flatMap(([tone, words]) => words.split(' ').map((word) => [word, tone])),
);

export const tone = (state: string) => TONES.get(state) ?? 'text-muted';

export const PHASES: Schemas['Phase'][] = [
  'healthy',
  'pending',
  'progressing',
  'unknown',
  'degraded',
  'rolledBack',
  'failed',
  'deleting',
];
