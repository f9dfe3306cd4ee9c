<script lang="ts">
  import { api, ok, type Schemas } from '../../api/client';
  import Ask from '../../parts/Ask.svelte';
  import Copy from '../../parts/Copy.svelte';
  import Field from '../../parts/Field.svelte';
  import Filter from '../../parts/Filter.svelte';
  import List from '../../parts/List.svelte';
  import Time from '../../parts/Time.svelte';
  import { Listing } from '../../state/resource.svelte';
  import { route } from '../../state/route.svelte';

  const { tenant }: { tenant: string } = $props();

  const ROLES = {
    viewer: 'reads apps, logs and events',
    deployer: 'also deploys and sets secrets',
    operator: 'also runs commands in instances',
    owner: 'also manages keys and certificates',
    planner: 'only plans, as for a pull request',
  } satisfies Partial<Record<Schemas['Role'], string>>;

  const listing = new Listing(
    () => ({ name: route.get('name') }),
    (query) =>
      ok(api.GET('/api/v1/tenants/{tenant}/keys', { params: { path: { tenant }, query } })),
  );

  function create(field: (name: string) => string) {
    const body = {
      name: field('name'),
      role: field('role') as Schemas['Role'],
      ttl: field('ttl') || undefined,
    };
    return ok(api.POST('/api/v1/tenants/{tenant}/keys', { params: { path: { tenant } }, body }));
  }

  const revoke = (name: string) =>
    ok(api.DELETE('/api/v1/tenants/{tenant}/keys/{name}', { params: { path: { tenant, name } } }));
</script>

<div class="card">
  <div class="filters justify-between">
    <Filter name="name" label="Name" />
    <Ask label="New key" verb="Create" act={create}>
      <Field label="Name" name="name" required placeholder="ci" />
      <label class="field">
        Role
        <select class="input" name="role">
          {#each Object.entries(ROLES) as [role, rights] (role)}<option value={role}>
              {role}: {rights}
            </option>{/each}
        </select>
      </label>
      <Field label="Lasts" name="ttl" placeholder="90d" />
      {#snippet result({ key })}
        <p>Copy the key now. The hub keeps only its hash.</p>
        <Copy text={key} />
      {/snippet}
    </Ask>
  </div>
  <List
    {listing}
    columns={['Key', 'Role', 'Created', 'Expires', '']}
    key={(key) => key.name}
    empty="No keys"
    hint="A key lets a person or a pipeline work in this tenant."
  >
    {#snippet row({ name, role, createdBy, createdAt, expiresAt })}
      <td class="font-medium">{name}</td>
      <td>{role}</td>
      <td class="text-muted"><Time at={createdAt} /> by {createdBy}</td>
      <td class="text-muted"><Time at={expiresAt} /></td>
      <td class="text-right">
        <Ask small label="Revoke" title="Revoke {name}" kind="danger" act={() => revoke(name)}>
          <p>Whoever uses this key, or one that it made, is refused from now on.</p>
          <p>The Git sources that those keys added are suspended.</p>
        </Ask>
      </td>
    {/snippet}
  </List>
</div>
