<script lang="ts">
  import { api, ok } from '../../api/client';
  import List from '../../parts/List.svelte';
  import Status from '../../parts/Status.svelte';
  import Time from '../../parts/Time.svelte';
  import { Listing } from '../../state/resource.svelte';

  const { cluster }: { cluster: string } = $props();

  const listing = new Listing(
    () => ({}),
    (query) =>
      ok(api.GET('/api/v1/clusters/{cluster}/jobs', { params: { path: { cluster }, query } })),
    { pace: 'polled' },
  );
</script>

<div class="card">
  <List
    {listing}
    columns={['Job', 'Status', 'Namespace', 'Type', 'Running', 'Submitted']}
    key={(it) => `${it.namespace}/${it.id}`}
    empty="Nomad has no jobs"
  >
    {#snippet row(job)}
      <td class="font-medium">
        {job.id}
        {#if !job.managed}<span class="chip">unmanaged</span>{/if}
      </td>
      <td><Status state={job.status} /></td><td>{job.namespace}</td><td>{job.type}</td><td>
        {job.running}
      </td>
      <td class="text-muted"><Time at={job.submittedAt} /></td>
    {/snippet}
  </List>
</div>
