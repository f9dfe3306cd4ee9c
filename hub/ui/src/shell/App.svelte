<script lang="ts">
  import { route } from '../state/route.svelte';
  import { session } from '../state/session.svelte';
  import Frame from './Frame.svelte';
  import Pages from './Pages.svelte';
  import SignIn from './SignIn.svelte';

  const resumed = session.resume();
</script>

<svelte:window onpopstate={route.sync} onclick={route.intercept} />

{#await resumed then}
  {#if session.identity}
    <Frame><Pages /></Frame>
  {:else}
    <SignIn />
  {/if}
{/await}
