<script lang="ts">
  import { api, type AppId, at, ok } from '../../api/client';
  import { toApp, toEditor, toTenant } from '../../links';
  import Ask from '../../parts/Ask.svelte';
  import Confirm from '../../parts/Confirm.svelte';
  import Field from '../../parts/Field.svelte';
  import { route } from '../../state/route.svelte';
  import RollBack from './RollBack.svelte';

  const { id, revision }: { id: AppId; revision: number } = $props();

  const promote = (field: (name: string) => string) =>
    ok(
      api.POST(
        '/api/v1/tenants/{tenant}/apps/{app}/promote',
        at(id, { to: field('to'), revision, force: Boolean(field('force')) }),
      ),
    );

  const remove = (field: (name: string) => string) =>
    ok(
      api.DELETE(
        '/api/v1/tenants/{tenant}/apps/{app}',
        at(id, { volumes: Boolean(field('volumes')) }),
      ),
    );
</script>

{#if revision > 1}<RollBack {id} />{/if}
<Ask
  label="Promote"
  title="Promote revision {revision}"
  act={promote}
  then={({ app }) => route.go(toApp(app))}
>
  <Field label="To the environment" name="to" required placeholder="production" />
  <label class="flex gap-2">
    <input type="checkbox" name="force" />Force it, even if it is not healthy
  </label>
</Ask>
<Ask
  label="Delete"
  title="Delete {id.name} from {id.env}"
  kind="danger"
  act={remove}
  then={() => route.go(toTenant(id.tenant))}
>
  <p>Its jobs and routes go from every cluster.</p>
  <label class="flex gap-2"><input type="checkbox" name="volumes" />Delete its volumes too</label>
  <Confirm name={id.name} />
</Ask>
<a class="button primary" href={toEditor(id)}>Edit</a>
