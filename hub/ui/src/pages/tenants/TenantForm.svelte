<!-- @component Changes `tenant`, or makes a new one. -->
<script lang="ts">
  import { api, ok, type Schemas } from '../../api/client';
  import { toTenant } from '../../links';
  import Ask from '../../parts/Ask.svelte';
  import Field from '../../parts/Field.svelte';
  import { route } from '../../state/route.svelte';

  const { tenant }: { tenant?: Schemas['TenantView'] } = $props();

  function save(field: (name: string) => string) {
    const limit = (name: string) => (field(name) ? Number(field(name)) : undefined);
    const quotas = { cpuMhz: limit('cpu'), memoryMb: limit('memory'), apps: limit('apps') };
    const body = { domain: field('domain'), quotas };
    if (!tenant) return ok(api.POST('/api/v1/tenants', { body: { name: field('name'), ...body } }));
    return ok(
      api.PATCH('/api/v1/tenants/{tenant}', { params: { path: { tenant: tenant.name } }, body }),
    );
  }

  const quota = { type: 'number', min: 0, placeholder: 'No limit' };
</script>

<Ask
  label={tenant ? 'Edit tenant' : 'New tenant'}
  verb={tenant ? 'Save' : 'Create'}
  kind={tenant ? undefined : 'primary'}
  act={save}
  then={({ name }) => tenant || route.go(toTenant(name))}
>
  {#if !tenant}<Field label="Name" name="name" required placeholder="acme" />{/if}
  <Field
    label="Domain"
    name="domain"
    required
    placeholder="acme.example"
    value={tenant?.domain}
    hint="The tenant owns this host and every one under it."
  />
  <div class="grid grid-cols-3 gap-3">
    <Field label="CPU, MHz" name="cpu" {...quota} value={tenant?.quotas.cpuMhz} />
    <Field label="Memory, MiB" name="memory" {...quota} value={tenant?.quotas.memoryMb} />
    <Field label="Apps" name="apps" {...quota} value={tenant?.quotas.apps} />
  </div>
</Ask>
