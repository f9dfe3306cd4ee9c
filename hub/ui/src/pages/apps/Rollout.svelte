<script lang="ts">
  import { api, type AppId, at, ok, type Schemas } from '../../api/client';
  import { plural, sentence } from '../../format';
  import Ask from '../../parts/Ask.svelte';
  import Card from '../../parts/Card.svelte';
  import Notice from '../../parts/Notice.svelte';
  import Status from '../../parts/Status.svelte';
  import Time from '../../parts/Time.svelte';
  import { Action } from '../../state/resource.svelte';
  import { session } from '../../state/session.svelte';

  const { id, rollout }: { id: AppId; rollout: Schemas['RolloutView'] } = $props();

  const NAMED = 3;
  const WAVE_TONES = {
    pending: 'text-muted',
    running: 'text-busy',
    passed: 'text-good',
    failed: 'text-bad',
  };
  const RESUMING: Partial<Record<Schemas['RolloutState'], string>> = {
    awaitingApproval: 'Approve',
    paused: 'Resume',
    suspended: 'Continue now',
    rolledBack: 'Try again',
    stopped: 'Try again',
  };

  const isOver = $derived(['rolledBack', 'stopped'].includes(rollout.state));
  const resuming = $derived(RESUMING[rollout.state]);
  const action = new Action();

  const control = (verb: 'pause' | 'resume' | 'abort') =>
    ok(api.POST(`/api/v1/tenants/{tenant}/apps/{app}/rollout/${verb}`, at(id)));
</script>

<Card title="Rollout of revision {rollout.revision}">
  {#snippet actions()}
    {#if session.may('deployer', id.tenant)}
      {#if !isOver}
        <Ask
          label={rollout.fallback ? 'Abort and roll back' : 'Abort'}
          kind="danger"
          act={() => control('abort')}
        >
          <p>
            {rollout.fallback
              ? `Every cluster goes back to revision ${rollout.fallback}.`
              : 'No further wave begins.'}
          </p>
        </Ask>
      {/if}
      <button
        class={['button', resuming && !isOver && 'primary']}
        disabled={action.busy}
        onclick={() => action.run(() => control(resuming ? 'resume' : 'pause'))}
      >
        {resuming ?? 'Pause'}
      </button>
    {/if}
  {/snippet}
  <div class="grid gap-4 p-4">
    {#if action.failure}<Notice>{action.failure.message}</Notice>{/if}
    <p class="wrap-anywhere">
      <Status state={rollout.state} />
      <span class="ml-1">{sentence(rollout.message)}</span>
      {#if rollout.until}<span class="text-muted">· ends <Time at={rollout.until} /></span>{/if}
    </p>
    <ol
      class="grid max-h-56 grid-cols-[repeat(auto-fit,minmax(9rem,1fr))] gap-x-2 gap-y-4 overflow-y-auto"
    >
      {#each rollout.waves as { step, state, clusters }, index (index)}
        <li class={WAVE_TONES[state]}>
          <div
            class={[
              'mb-2 h-1.5 rounded-full',
              state === 'pending' ? 'bg-line' : 'bg-current',
              state === 'running' && 'motion-safe:animate-pulse',
            ]}
          ></div>
          <p class="truncate">
            <span class="font-medium text-ink">{index + 1}. {step}</span> · {state}
          </p>
          <p class="truncate text-xs text-muted">
            {clusters.length > NAMED ? plural(clusters.length, 'cluster') : clusters.join(', ')}
          </p>
        </li>
      {/each}
    </ol>
    {#if rollout.failures.length}
      <Notice>
        Failed on {plural(rollout.failures.length, 'cluster')}, with {rollout.maxFailures} allowed.
        {#each rollout.failures.slice(0, NAMED) as { cluster, reason } (cluster)}<p>
            {cluster}: {reason}
          </p>{/each}
      </Notice>
    {/if}
  </div>
</Card>
