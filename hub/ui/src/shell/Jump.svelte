<script lang="ts">
  import Icon from '../parts/Icon.svelte';
  import Matches from './Matches.svelte';

  let isOpen = $state(false);

  function onkeydown(event: KeyboardEvent) {
    const isTyping =
      event.target instanceof Element && event.target.matches('input, textarea, select');
    if (event.ctrlKey || event.metaKey ? event.key === 'k' : event.key === '/' && !isTyping) {
      event.preventDefault();
      isOpen = true;
    }
  }
</script>

<svelte:window {onkeydown} />

<button
  class="button justify-start px-2 font-normal text-muted"
  aria-label="Jump to"
  aria-keyshortcuts="/"
  onclick={() => (isOpen = true)}
>
  <Icon name="search" /><span class="grow text-left max-lg:hidden">Jump to</span>
  <kbd class="chip max-lg:hidden">/</kbd>
</button>

{#if isOpen}
  <dialog
    aria-label="Jump to"
    closedby="any"
    onclose={() => (isOpen = false)}
    {@attach (dialog) => dialog.showModal()}
  >
    <Matches chosen={() => (isOpen = false)} />
  </dialog>
{/if}
