<script lang="ts">
  import { api, type AppId, at, ok, type Schemas } from '../../api/client';
  import Ask from '../../parts/Ask.svelte';
  import Field from '../../parts/Field.svelte';

  type Form = (name: string) => string;

  const { id, component }: { id: AppId; component: Schemas['ComponentView'] } = $props();

  const target = (field: Form) => ({
    component: component.name,
    cluster: field('cluster') || undefined,
  });

  const order = (verb: 'restart' | 'run') => (field: Form) =>
    ok(api.POST(`/api/v1/tenants/{tenant}/apps/{app}/${verb}`, { ...at(id), body: target(field) }));

  function scale(field: Form) {
    const body = {
      ...target(field),
      replicas: field('replicas') ? Number(field('replicas')) : null,
    };
    return ok(api.POST('/api/v1/tenants/{tenant}/apps/{app}/scale', { ...at(id), body }));
  }
</script>

{#snippet where()}<Field label="Cluster" name="cluster" placeholder="Every cluster" />{/snippet}

{#snippet result({ clusters }: Schemas['Outcomes'])}
  <ul class="grid max-h-72 gap-1 overflow-y-auto">
    {#each clusters as { cluster, accepted, message } (cluster)}
      <li class={[!accepted && 'text-bad']}><b class="font-medium">{cluster}</b>: {message}</li>
    {/each}
  </ul>
{/snippet}

{#if component.type === 'cron-task'}
  <Ask small label="Run now" title="Run {component.name}" act={order('run')} {result}>
    {@render where()}
  </Ask>
{:else if component.type !== 'task'}
  <Ask small label="Restart" title="Restart {component.name}" act={order('restart')} {result}>
    {@render where()}
  </Ask>
  {#if component.type !== 'daemon'}
    <Ask small label="Scale" title="Scale {component.name}" act={scale} {result}>
      <Field
        label="Replicas on each cluster"
        name="replicas"
        type="number"
        min="0"
        hint="Leave it empty to go back to the file's {component.replicas}."
      />
      {@render where()}
    </Ask>
  {/if}
{/if}
