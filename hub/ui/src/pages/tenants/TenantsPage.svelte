<script lang="ts">
  import { api, ok } from '../../api/client';
  import { count, cpu, memory } from '../../format';
  import { toTenant } from '../../links';
  import Filter from '../../parts/Filter.svelte';
  import Heading from '../../parts/Heading.svelte';
  import List from '../../parts/List.svelte';
  import Status from '../../parts/Status.svelte';
  import { Listing } from '../../state/resource.svelte';
  import { route } from '../../state/route.svelte';
  import { session } from '../../state/session.svelte';
  import Quota from './Quota.svelte';
  import TenantForm from './TenantForm.svelte';

  const listing = new Listing(
    () => ({ name: route.get('name') }),
    (query) => ok(api.GET('/api/v1/tenants', { params: { query } })),
  );
</script>

<Heading title="Tenants">
  {#if session.may('admin')}<TenantForm />{/if}
</Heading>

<div class="card">
  <div class="filters"><Filter name="name" label="Name" /></div>
  <List
    {listing}
    columns={['Tenant', 'Status', 'Domain', 'CPU', 'Memory', 'Apps']}
    key={(tenant) => tenant.id}
    empty={route.get('name') ? 'No tenant matches' : 'No tenants yet'}
    hint="A tenant is a team with a domain, quotas and apps of its own."
  >
    {#snippet row({ name, phase, message, domain, usage, quotas })}
      <td><a class="link" href={toTenant(name)}>{name}</a></td>
      <td title={message}><Status state={phase} /></td>
      <td>{domain}</td>
      <td><Quota label="CPU" used={usage.cpuMhz} limit={quotas.cpuMhz} unit={cpu} /></td>
      <td><Quota label="Memory" used={usage.memoryMb} limit={quotas.memoryMb} unit={memory} /></td>
      <td><Quota label="Apps" used={usage.apps} limit={quotas.apps} unit={count} /></td>
    {/snippet}
  </List>
</div>
