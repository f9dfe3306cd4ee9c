<!-- @component The app in each environment, on each cluster. -->
<script lang="ts">
  import { api, type AppId, at, ok } from '../../api/client';
  import { words } from '../../format';
  import { toApp } from '../../links';
  import Card from '../../parts/Card.svelte';
  import ClusterLink from '../../parts/ClusterLink.svelte';
  import Empty from '../../parts/Empty.svelte';
  import Filter from '../../parts/Filter.svelte';
  import Loaded from '../../parts/Loaded.svelte';
  import Pager from '../../parts/Pager.svelte';
  import { Listing } from '../../state/resource.svelte';
  import { route } from '../../state/route.svelte';
  import { tone, PHASES } from '../../tone';

  const { id }: { id: AppId } = $props();

  const LIMIT = 10;

  /** Each environment is paged by cluster name, so one cursor serves them all. */
  async function read(query: { name: string; phase: string; cursor?: string }) {
    const siblings = { tenant: id.tenant, app: id.name };
    const apps = await ok(api.GET('/api/v1/apps', { params: { query: siblings } }));
    const envs = await Promise.all(
      apps.items.map(async (app) => ({
        app,
        ...(await ok(api.GET('/api/v1/tenants/{tenant}/apps/{app}/clusters', at(app, query)))),
      })),
    );
    const names = [...new Set(envs.flatMap((env) => env.items.map((it) => it.name)))].sort();
    const items = names.slice(0, LIMIT);
    const hasMore = names.length > LIMIT || envs.some((env) => env.next);
    return { envs, items, next: hasMore ? items.at(-1) : null };
  }

  const listing = new Listing(
    () => ({ name: route.get('cluster'), phase: route.get('phase') }),
    read,
    { limit: LIMIT },
  );
</script>

<Card title="Environments by cluster">
  {#snippet actions()}
    <Filter name="cluster" label="Cluster" />
    <Filter name="phase" label="Status" options={PHASES} />
  {/snippet}
  <Loaded resource={listing.page}>
    {#snippet children({ envs, items, next })}
      <div class="overflow-x-auto p-2">
        <table class="border-separate border-spacing-2 text-left">
          <thead>
            <tr>
              <td></td>
              {#each envs as { app } (app.env)}
                <th scope="col" class="px-1 font-normal whitespace-nowrap">
                  <a class={app.env === id.env ? 'font-semibold' : 'link'} href={toApp(app)}>
                    {app.env}
                  </a>
                  <span class="ml-1 text-xs text-muted">revision {app.revision}</span>
                </th>
              {/each}
            </tr>
          </thead>
          <tbody>
            {#each items as name (name)}
              <tr>
                <th scope="row" class="pr-4 whitespace-nowrap"><ClusterLink {name} /></th>
                {#each envs as env (env.app.env)}
                  {const cell = $derived(env.items.find((it) => it.name === name))}
                  {#if cell}
                    <td
                      class="tinted w-72 min-w-44 rounded-md border-l-3 border-current px-3 py-2 align-top {tone(
                        cell.phase,
                      )}"
                    >
                      <a
                        class="block"
                        href={toApp(env.app, 'instances', { cluster: name })}
                        title={cell.message}
                      >
                        <span class="flex justify-between gap-3 font-medium">
                          {words(cell.phase)}
                          {#if cell.revision}<span class="font-normal text-muted">
                              r{cell.revision}
                            </span>{/if}
                        </span>
                        <span class="line-clamp-2 text-xs text-muted wrap-anywhere">
                          {cell.message}
                        </span>
                      </a>
                    </td>
                  {:else}
                    <td class="rounded-md border border-dashed text-center text-muted">–</td>
                  {/if}
                {/each}
              </tr>
            {/each}
          </tbody>
        </table>
      </div>
      {#if !items.length}<Empty title="No cluster matches" />{/if}
      <Pager bind:trail={() => listing.trail, (trail) => listing.turnTo(trail)} {next} />
    {/snippet}
  </Loaded>
</Card>
