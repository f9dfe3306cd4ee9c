<!-- @component One tenant's apps and resources, in each environment. -->
<script lang="ts">
  import type { Schemas } from '../../api/client';
  import { toGraph, toTenant } from '../../links';
  import Cell from './Cell.svelte';

  const { tenant, services }: { tenant: string; services: Schemas['CatalogService'][] } = $props();

  const envs = $derived(
    [...new Set(services.flatMap((service) => service.environments.map((it) => it.env)))].sort(),
  );
</script>

<section class="not-last:border-b" aria-label={tenant}>
  <header class="flex items-baseline gap-3 px-4 pt-4">
    <h2 class="text-base font-semibold"><a href={toTenant(tenant)}>{tenant}</a></h2>
    <a class="link text-xs" href={toTenant(tenant, 'sources')}>Git sources</a>
  </header>
  <div class="overflow-x-auto p-2 pt-0">
    <table class="border-separate border-spacing-2 text-left">
      <thead>
        <tr>
          <td></td>
          {#each envs as env (env)}
            <th scope="col" class="px-1 font-medium whitespace-nowrap">
              {env}
              <a class="link ml-1 text-xs" href={toGraph(tenant, env)}>Graph</a>
            </th>
          {/each}
        </tr>
      </thead>
      <tbody>
        {#each services as { name, environments } (name)}
          <tr>
            <th scope="row" class="min-w-20 py-2 pr-2 align-top font-medium sm:w-48">
              <p class="wrap-anywhere">{name}</p>
              <p class="line-clamp-3 text-xs font-normal text-muted wrap-anywhere">
                {environments.find((it) => it.description)?.description}
              </p>
            </th>
            {#each envs as env (env)}
              {const entry = $derived(environments.find((it) => it.env === env))}
              {#if entry}
                <Cell {entry} />
              {:else}
                <td class="rounded-md border border-dashed text-center text-muted">–</td>
              {/if}
            {/each}
          </tr>
        {/each}
      </tbody>
    </table>
  </div>
</section>
