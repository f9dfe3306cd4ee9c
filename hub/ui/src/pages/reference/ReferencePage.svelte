<script lang="ts">
  import { ok } from '../../api/client';
  import { sentence } from '../../format';
  import Card from '../../parts/Card.svelte';
  import Copy from '../../parts/Copy.svelte';
  import Empty from '../../parts/Empty.svelte';
  import Filter from '../../parts/Filter.svelte';
  import Heading from '../../parts/Heading.svelte';
  import Loaded from '../../parts/Loaded.svelte';
  import { Resource } from '../../state/resource.svelte';
  import { route } from '../../state/route.svelte';
  import Route from './Route.svelte';

  import { type Document, type Operation, operations, subject } from './openapi';

  const ADDRESS = '/api/v1/openapi.json';

  async function read(): Promise<Document> {
    const response = await fetch(ADDRESS);
    return ok({ response, data: await response.json() });
  }
  const reference = new Resource(read, 'once');

  const matches = ({ method, path, summary }: Operation) =>
    `${method} ${path} ${summary}`.toLowerCase().includes(route.get('search').toLowerCase());
</script>

<Heading title="API reference">
  <Filter name="search" label="Search" />
  <a class="button" href={ADDRESS} download>OpenAPI document</a>
</Heading>

<Copy text={`curl -H "Authorization: Bearer $NOMADPAAS_TOKEN" ${location.origin}/api/v1/whoami`} />

<Loaded resource={reference}>
  {#snippet children(document)}
    {#each Map.groupBy(operations(document).filter(matches), subject) as [name, group] (name)}
      <Card title={sentence(name.replace('-', ' '))}>
        {#each group as operation (operation.method + operation.path)}<Route
            {operation}
            {document}
          />{/each}
      </Card>
    {:else}
      <Empty title="No route matches" />
    {/each}
  {/snippet}
</Loaded>
