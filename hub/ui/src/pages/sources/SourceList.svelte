<script lang="ts">
  import { count, shortCommit } from '../../format';
  import { toSource } from '../../links';
  import List from '../../parts/List.svelte';
  import Remark from '../../parts/Remark.svelte';
  import Status from '../../parts/Status.svelte';
  import { Listing } from '../../state/resource.svelte';
  import { listSources } from './calls';

  const { tenant }: { tenant?: string } = $props();

  const listing = new Listing(
    () => ({}),
    (query) => listSources(tenant, query),
  );
</script>

<div class="card">
  <List
    {listing}
    columns={['Source', 'Status', 'Repository', 'Commit', 'Objects', 'Message']}
    key={(source) => source.name}
    empty="No Git sources"
    hint="A source is a repository that the hub syncs from. Add one with nomadpaas source add."
  >
    {#snippet row({ name, state, url, commit, objectCount, message })}
      <td><a class="link" href={toSource(tenant, name)}>{name}</a></td>
      <td><Status {state} /></td>
      <td class="max-w-96 truncate" title={url}>{url}</td>
      <td><code>{commit ? shortCommit(commit) : '–'}</code></td>
      <td>{count(objectCount)}</td>
      <Remark text={message} />
    {/snippet}
  </List>
</div>
