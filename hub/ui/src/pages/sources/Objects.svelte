<!-- @component What a source owns, with what is not in sync first. -->
<script lang="ts">
  import type { Schemas } from '../../api/client';
  import { shortCommit } from '../../format';
  import { toApp, toCluster, toResource, toTenant } from '../../links';
  import Card from '../../parts/Card.svelte';
  import Empty from '../../parts/Empty.svelte';
  import Remark from '../../parts/Remark.svelte';
  import Status from '../../parts/Status.svelte';
  import Table from '../../parts/Table.svelte';

  const { source }: { source: Schemas['SourceView'] } = $props();

  /** The tenant of what the fleet's sources deploy. */
  const PLATFORM = 'platform';

  const objects = $derived(
    source.objects.toSorted((a, b) => Number(a.state === 'synced') - Number(b.state === 'synced')),
  );

  function to({ kind, env, name }: Schemas['SyncedObject']): string {
    if (!env) return kind === 'cluster' ? toCluster(name) : toTenant(name);
    return (kind === 'app' ? toApp : toResource)({ tenant: source.tenant ?? PLATFORM, env, name });
  }
</script>

<Card title="Objects">
  {#if objects.length}
    <Table columns={['Name', 'Kind', 'Environment', 'Status', 'File', 'Changed in', 'Message']}>
      {#each objects as object (to(object))}
        <tr>
          <td><a class="link" href={to(object)}>{object.name}</a></td>
          <td>{object.kind}</td>
          <td>{object.env ?? '–'}</td>
          <td><Status state={object.state} /></td>
          <td><code>{object.file}</code></td>
          <td><code>{shortCommit(object.commit)}</code></td>
          <Remark text={object.message} />
        </tr>
      {/each}
    </Table>
  {:else}
    <Empty title="It owns nothing yet" />
  {/if}
</Card>
