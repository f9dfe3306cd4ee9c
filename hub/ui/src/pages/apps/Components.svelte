<!-- @component The path of a request: from each route to its component, and on to the instances. -->
<script lang="ts">
  import { api, type AppId, at, ok } from '../../api/client';
  import { shortId } from '../../format';
  import { toApp } from '../../links';
  import Card from '../../parts/Card.svelte';
  import Loaded from '../../parts/Loaded.svelte';
  import { Resource } from '../../state/resource.svelte';
  import { session } from '../../state/session.svelte';
  import { tone } from '../../tone';
  import Address from './Address.svelte';
  import ComponentActions from './ComponentActions.svelte';

  import { stateOf } from './instance';

  const { id }: { id: AppId } = $props();

  const SHOWN = 12;

  const components = new Resource(() =>
    ok(api.GET('/api/v1/tenants/{tenant}/apps/{app}/components', at(id))),
  );
  const instances = new Resource(
    () => ok(api.GET('/api/v1/tenants/{tenant}/apps/{app}/instances', at(id))),
    'polled',
  );
  const alive = $derived(instances.value?.items.filter((it) => it.state !== 'complete'));
  const isPartial = $derived(
    instances.failure || instances.value?.next || instances.value?.unreachable.length,
  );
</script>

{#snippet arrow()}
  <span
    class="text-center text-muted max-md:rotate-90 max-md:justify-self-center"
    aria-hidden="true"
  >
    →
  </span>
{/snippet}

<Card title="Components">
  <Loaded resource={components}>
    {#snippet children({ items })}
      {#each items as component (component.name)}
        {const own = $derived(alive?.filter((it) => it.component === component.name) ?? [])}
        <div
          class="grid items-center gap-2 p-4 not-last:border-b md:grid-cols-[1fr_auto_1.3fr_auto_1.3fr]"
        >
          <ul class="grid gap-2" aria-label="Routes">
            {#each component.routes as it (it)}
              <li class="rounded-md border px-3 py-2 wrap-anywhere">
                <Address url="{it.tls ? 'https' : 'http'}://{it.host}{it.path}" />
                <p class="text-xs text-muted">{it.tls ? 'HTTPS' : 'HTTP'} to port {it.port}</p>
              </li>
            {:else}
              <li class="rounded-md border border-dashed px-3 py-2 text-muted">No route</li>
            {/each}
          </ul>
          {@render arrow()}
          <div class="grid gap-2 rounded-md border bg-well/50 px-3 py-2">
            <div class="wrap-anywhere">
              <h3 class="inline font-semibold">{component.name}</h3>
              <span class="ml-1 text-muted">{component.type} · revision {component.revision}</span>
              {#each component.images as image, index (index)}<p
                  class="font-mono text-xs text-muted"
                >
                  {image}
                </p>{/each}
            </div>
            <div class="flex flex-wrap gap-1.5">
              <a class="button small" href={toApp(id, 'logs', { component: component.name })}>
                Logs
              </a>
              {#if session.may('deployer', id.tenant)}<ComponentActions {id} {component} />{/if}
            </div>
          </div>
          {@render arrow()}
          <div class="flex flex-wrap items-center gap-1.5 text-xs">
            {#each own.slice(0, SHOWN) as instance (instance.id)}
              <a
                class="tinted rounded-md px-2 py-1.5 {tone(stateOf(instance))}"
                href={toApp(id, 'logs', {
                  cluster: instance.cluster,
                  instance: shortId(instance.id),
                })}
              >
                <span class="block font-mono">{shortId(instance.id)}</span>
                <span class="text-muted">{instance.cluster} · {stateOf(instance)}</span>
              </a>
            {/each}
            {#if own.length > SHOWN || isPartial}
              <a class="link" href={toApp(id, 'instances', { component: component.name })}>
                Not all are shown
              </a>
            {:else if !own.length}
              <span class="text-muted">{alive ? 'No instances' : 'Asking the clusters…'}</span>
            {/if}
          </div>
        </div>
      {/each}
    {/snippet}
  </Loaded>
</Card>
