<script lang="ts">
  import { api, type AppId, at, ok } from '../../api/client';
  import Ask from '../../parts/Ask.svelte';

  const { id, revision }: { id: AppId; revision?: number } = $props();

  const act = () =>
    ok(api.POST('/api/v1/tenants/{tenant}/apps/{app}/rollback', { ...at(id), body: { revision } }));
</script>

<Ask
  small={Boolean(revision)}
  label={revision ? `Roll back to ${revision}` : 'Roll back'}
  title="Roll back {id.name}"
  verb="Roll back"
  {act}
>
  <p>
    {revision ? `Revision ${revision}` : 'The last good revision'} is deployed again under a new number,
    to all of its clusters at once.
  </p>
</Ask>
