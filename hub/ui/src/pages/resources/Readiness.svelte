<!-- @component Whether a resource can be used, and whether it is what its claim asks for. -->
<script lang="ts">
  type Answer = boolean | null | undefined;

  const { ready, synced }: { ready: Answer; synced: Answer } = $props();
</script>

{#snippet say(word: string, answer: Answer)}
  {#if answer}
    <span class="text-good">{word}</span>
  {:else if answer === false}
    <span class="text-warn">not {word}</span>
  {:else}
    <span class="text-muted" title="This is not known">{word}?</span>
  {/if}
{/snippet}

<span class="font-medium text-muted">
  {@render say('ready', ready)} · {@render say('synced', synced)}
</span>
