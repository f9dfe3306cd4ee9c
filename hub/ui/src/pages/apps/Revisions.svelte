<script lang="ts">
  import { api, type AppId, at, ok } from '../../api/client';
  import Card from '../../parts/Card.svelte';
  import Diff from '../../parts/Diff.svelte';
  import Empty from '../../parts/Empty.svelte';
  import Loaded from '../../parts/Loaded.svelte';
  import Notice from '../../parts/Notice.svelte';
  import Status from '../../parts/Status.svelte';
  import Table from '../../parts/Table.svelte';
  import Time from '../../parts/Time.svelte';
  import { Resource } from '../../state/resource.svelte';
  import { route } from '../../state/route.svelte';
  import { session } from '../../state/session.svelte';
  import RollBack from './RollBack.svelte';

  const { id }: { id: AppId } = $props();

  const chosen = (name: string) => Number(route.get(name)) || undefined;

  const revisions = new Resource(() =>
    ok(api.GET('/api/v1/tenants/{tenant}/apps/{app}/revisions', at(id))),
  );
  const numbers = $derived(revisions.value?.items.map((it) => it.revision) ?? []);
  const diff = new Resource(() =>
    ok(
      api.GET(
        '/api/v1/tenants/{tenant}/apps/{app}/diff',
        at(id, { from: chosen('from'), to: chosen('to') }),
      ),
    ),
  );
</script>

<div class="card">
  <Loaded resource={revisions}>
    {#snippet children({ items })}
      <Table columns={['Revision', 'Deployed', 'Images', 'Outcome', '']}>
        {#each items as it (it.revision)}
          <tr class={[it.revision === diff.value?.to && 'bg-accent/5']}>
            <td>
              <button class="link" onclick={() => route.set({ from: '', to: String(it.revision) })}>
                Revision {it.revision}
              </button>
              {#if it.current}<span class="chip ml-1">current</span>{/if}
            </td>
            <td class="text-muted"><Time at={it.createdAt} /> by {it.actor}</td>
            <td class="font-mono text-xs">{it.images.join(', ')}</td>
            <td class="w-full min-w-56 whitespace-normal text-muted">
              <Status state={(it.outcome === 'pending' && it.rollout) || it.outcome} />
              {#if it.restores}A rollback to revision {it.restores}.{/if}
              {it.message}
            </td>
            <td class="text-right">
              {#if !it.current && session.may('deployer', id.tenant)}<RollBack
                  {id}
                  revision={it.revision}
                />{/if}
            </td>
          </tr>
        {/each}
      </Table>
    {/snippet}
  </Loaded>
</div>

<Card title="Changes">
  {#snippet actions()}
    {#each ['from', 'to'] as const as end (end)}
      <label class="flex items-center gap-2 text-muted">
        {end}
        <select
          class="input text-ink"
          value={diff.value?.[end]}
          onchange={(event) => route.set({ [end]: event.currentTarget.value })}
        >
          {#each numbers as number (number)}<option value={number}>Revision {number}</option>{/each}
        </select>
      </label>
    {/each}
  {/snippet}
  <Loaded resource={diff}>
    {#snippet children({ diff, changedSecrets })}
      {#if changedSecrets.length}
        <Notice tone="text-busy">
          The values of these secrets differ: {changedSecrets.join(', ')}
        </Notice>
      {/if}
      {#if diff}<Diff {diff} />{:else}<Empty title="The two documents say the same" />{/if}
    {/snippet}
  </Loaded>
</Card>
