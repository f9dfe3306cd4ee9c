<script lang="ts">
  import { href } from '../links';
  import AppPage from '../pages/apps/AppPage.svelte';
  import AppsPage from '../pages/apps/AppsPage.svelte';
  import CatalogPage from '../pages/catalog/CatalogPage.svelte';
  import GraphPage from '../pages/catalog/GraphPage.svelte';
  import DeployPage from '../pages/deploy/DeployPage.svelte';
  import EventsPage from '../pages/events/EventsPage.svelte';
  import ClusterPage from '../pages/fleet/ClusterPage.svelte';
  import FleetPage from '../pages/fleet/FleetPage.svelte';
  import ReferencePage from '../pages/reference/ReferencePage.svelte';
  import ResourcePage from '../pages/resources/ResourcePage.svelte';
  import SourcePage from '../pages/sources/SourcePage.svelte';
  import SourcesPage from '../pages/sources/SourcesPage.svelte';
  import TenantPage from '../pages/tenants/TenantPage.svelte';
  import TenantsPage from '../pages/tenants/TenantsPage.svelte';
  import Empty from '../parts/Empty.svelte';
  import { route } from '../state/route.svelte';
  import { session } from '../state/session.svelte';

  const [section, first = '', second = '', third = '', fourth = ''] = $derived(route.segments);

  $effect(() => {
    if (!section) route.replace(href([session.may('viewer') ? 'fleet' : 'apps']));
  });
</script>

{#if !session.maySomewhere('viewer')}
  <Empty title="You have no role yet">
    Ask an admin to give one of your groups a role on this hub.
  </Empty>
{:else if section === 'apps' && third}
  {#key `${first}/${second}/${third}`}
    <AppPage id={{ tenant: first, env: second, name: third }} tab={fourth} />
  {/key}
{:else if section === 'apps'}
  <AppsPage />
{:else if section === 'catalog' && second}
  {#key `${first}/${second}`}<GraphPage tenant={first} env={second} />{/key}
{:else if section === 'catalog'}
  <CatalogPage />
{:else if section === 'resources' && third}
  {#key `${first}/${second}/${third}`}
    <ResourcePage id={{ tenant: first, env: second, name: third }} />
  {/key}
{:else if section === 'sources' && first}
  {#key first}<SourcePage name={first} />{/key}
{:else if section === 'sources'}
  <SourcesPage />
{:else if section === 'deploy'}
  <DeployPage />
{:else if section === 'fleet' && first}
  {#key first}<ClusterPage name={first} tab={second} />{/key}
{:else if section === 'fleet'}
  <FleetPage />
{:else if section === 'tenants' && second === 'sources' && third}
  {#key `${first}/${third}`}<SourcePage tenant={first} name={third} />{/key}
{:else if section === 'tenants' && first}
  {#key first}<TenantPage name={first} tab={second} />{/key}
{:else if section === 'tenants'}
  <TenantsPage />
{:else if section === 'events'}
  <EventsPage />
{:else if section === 'api'}
  <ReferencePage />
{:else if section}
  <Empty title="There is no such page"><a class="link" href="/ui/">Go to the start</a></Empty>
{/if}
