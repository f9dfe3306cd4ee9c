<script lang="ts">
  import { toEditor } from '../../links';
  import Heading from '../../parts/Heading.svelte';
  import { session } from '../../state/session.svelte';
  import AppList from './AppList.svelte';
</script>

<Heading title="Apps">
  {#if session.maySomewhere('deployer')}<a class="button primary" href={toEditor({})}>
      New app
    </a>{/if}
</Heading>
<AppList />
