<script lang="ts">
  import { api, ok } from '../../api/client';
  import List from '../../parts/List.svelte';
  import Time from '../../parts/Time.svelte';
  import { Listing } from '../../state/resource.svelte';

  const { tenant }: { tenant: string } = $props();

  const listing = new Listing(
    () => ({}),
    (query) =>
      ok(api.GET('/api/v1/tenants/{tenant}/certificates', { params: { path: { tenant }, query } })),
  );
</script>

<div class="card">
  <List
    {listing}
    columns={['Certificate', 'Hosts', 'Issuer', 'Expires']}
    key={(certificate) => certificate.name}
    empty="No uploaded certificates"
    hint="Those that clusters order for themselves are not listed."
  >
    {#snippet row({ name, hosts, issuer, notAfter })}
      <td class="font-medium">{name}</td>
      <td class="whitespace-normal">{hosts.join(', ')}</td>
      <td>{issuer}</td>
      <td class="text-muted"><Time at={notAfter} /></td>
    {/snippet}
  </List>
</div>
