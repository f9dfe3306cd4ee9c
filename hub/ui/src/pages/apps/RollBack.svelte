<script lang="ts">
  import { api, type AppId, at, ok } from '../../api/client';
  import Ask from '../../parts/Ask.svelte';
  import { Resource } from '../../state/resource.svelte';

  const { id, revision }: { id: AppId; revision?: number } = $props();

  /** The last healthy revision before the newest, which is the one that the hub would pick. */
  const lastHealthy = new Resource(async () => {
    if (revision) return undefined;
    const { items } = await ok(api.GET('/api/v1/tenants/{tenant}/apps/{app}/revisions', at(id)));
    return items.slice(1).find((it) => it.outcome === 'healthy')?.revision;
  });
  const target = $derived(revision ?? lastHealthy.value);

  const act = (field: (name: string) => string) =>
    ok(
      api.POST('/api/v1/tenants/{tenant}/apps/{app}/rollback', {
        ...at(id, { force: Boolean(field('force')) }),
        body: { revision: target },
      }),
    );
</script>

<Ask
  small={Boolean(revision)}
  label={revision ? `Roll back to ${revision}` : 'Roll back'}
  title="Roll back {id.name}"
  verb="Roll back"
  {act}
>
  <p>
    {target ? `Revision ${target}` : 'The last healthy revision'} is deployed again under a new number.
  </p>
  <label class="flex gap-2">
    <input type="checkbox" name="force" />Force it, even if that swaps a volume or takes another
    app's route
  </label>
</Ask>
