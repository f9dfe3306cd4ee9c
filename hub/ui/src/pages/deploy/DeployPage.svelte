<script lang="ts">
  import { api, type AppId, Failure, ok } from '../../api/client';
  import { href, toApp } from '../../links';
  import Empty from '../../parts/Empty.svelte';
  import Heading from '../../parts/Heading.svelte';
  import Loaded from '../../parts/Loaded.svelte';
  import { Resource } from '../../state/resource.svelte';
  import { route } from '../../state/route.svelte';
  import { session } from '../../state/session.svelte';
  import Workbench from './Workbench.svelte';

  import { documentOf } from './review';
  import { template } from './template';

  const asked = $derived({
    tenant: route.get('tenant'),
    env: route.get('env') || 'default',
    name: route.get('app'),
  });

  async function open({ tenant, env, name }: AppId) {
    const query = { name: tenant, limit: 200 };
    const { items } = await ok(api.GET('/api/v1/tenants', { params: { query } }));
    const tenants = items.filter((it) => session.may('deployer', it.name));
    const first = tenants.find((it) => it.name === tenant) ?? tenants[0];
    if (!first) return null;
    const text = name ? (await documentOf({ tenant, env, name }))?.text : template(first.domain);
    if (text === undefined) throw new Failure(`there is no app ${name} in ${tenant}/${env}`, 404);
    return { tenants: tenants.map((it) => it.name), draft: { tenant: first.name, env, text } };
  }
  const opened = new Resource(() => open(asked), 'once');

  const above = $derived<[string, string][]>([['Apps', href(['apps'])]]);
</script>

<Heading
  title={asked.name ? 'Edit' : 'New app'}
  above={asked.name ? [...above, [asked.name, toApp(asked)]] : above}
/>

<Loaded resource={opened}>
  {#snippet children(opened)}
    {#if opened}
      {#key opened}<Workbench tenants={opened.tenants} start={opened.draft} />{/key}
    {:else}
      <Empty title="There is no tenant that you can deploy to">
        Every app belongs to a <a class="link" href={href(['tenants'])}>tenant</a>.
      </Empty>
    {/if}
  {/snippet}
</Loaded>
