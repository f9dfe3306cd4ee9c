<script lang="ts">
  import { type Schemas } from '../../api/client';
  import { count, cpu, memory, plural, words } from '../../format';
  import Fact from '../../parts/Fact.svelte';
  import Notice from '../../parts/Notice.svelte';
  import Status from '../../parts/Status.svelte';
  import { tone } from '../../tone';
  import Quota from '../tenants/Quota.svelte';

  const { deployment }: { deployment: Schemas['Deployment'] } = $props();
  const { app, changed, plan } = $derived(deployment);

  const NAMED = 4;
  const SIGNS = { add: '+', change: '~', remove: '−' };

  /** Clusters that would do the same are shown once. */
  const groups = $derived(
    Map.groupBy(plan?.clusters ?? [], (it) => JSON.stringify({ ...it, cluster: null })),
  );

  function names(group: Schemas['ClusterPlan'][]) {
    const named = group
      .slice(0, NAMED)
      .map((it) => it.cluster)
      .join(', ');
    return group.length > NAMED ? `${named} and ${count(group.length - NAMED)} more` : named;
  }

  function moves(instances: Schemas['InstanceChanges']) {
    const some = Object.entries(instances).filter(([, n]) => n > 0);
    return some.map(([move, n]) => `${words(move)} ${n}`).join(', ');
  }
</script>

<p class="p-4">
  <b class="font-semibold">{app.name}</b>
  {changed ? 'gets revision' : 'stays at revision'}
  {app.revision}, on {plural(app.clusterCount, 'cluster')}.
</p>
{#each groups as [key, [first, ...others]] (key)}
  {#if first}
    {const { message, jobs, readers, routes, access } = $derived(first)}
    <div class="grid gap-2 border-t p-4 wrap-anywhere">
      <h3 class="font-semibold">{names([first, ...others])}</h3>
      {#if message}<Notice tone="text-warn">{message}</Notice>{/if}
      {#each jobs as job (job.component)}
        <div>
          <Status state={job.action} />
          <span class="mx-1 font-medium">{job.component}</span>
          <span class="text-muted">{moves(job.instances)}</span>
          {#if job.fields.length}<p class="mt-1 font-mono text-xs text-muted">
              {job.fields.join(', ')}
            </p>{/if}
          {#if job.message}<p class="mt-1 text-bad">{job.message}</p>{/if}
        </div>
      {/each}
      {#each readers ?? [] as reader (reader)}
        <div>
          <Status state="update" />
          <span class="mx-1 font-medium">{reader.component} of the app {reader.app}</span>
          <span class="text-muted">restart {reader.restart}</span>
          <p class="mt-1 font-mono text-xs text-muted">the value of the secret {reader.secret}</p>
        </div>
      {/each}
      <ul class="font-mono text-xs leading-5 empty:hidden">
        {#each [...routes, ...access] as change (change)}
          <li class={tone(change.action)}>{SIGNS[change.action]} {change.what}</li>
        {/each}
      </ul>
    </div>
  {/if}
{/each}
{#if plan}
  {const { after, limits } = $derived(plan.quota)}
  <dl class="grid grid-cols-2 gap-6 border-t p-4">
    <Fact label="The tenant's CPU afterwards">
      <Quota label="CPU" used={after.cpuMhz} limit={limits.cpuMhz} unit={cpu} />
    </Fact>
    <Fact label="Its memory afterwards">
      <Quota label="Memory" used={after.memoryMb} limit={limits.memoryMb} unit={memory} />
    </Fact>
  </dl>
{/if}
