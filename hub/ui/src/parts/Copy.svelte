<script lang="ts">
  const { text }: { text: string } = $props();

  let shown: HTMLElement;
  let label = $state('Copy');

  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      label = 'Copied';
    } catch {
      // A page over plain HTTP has no clipboard.
      getSelection()?.selectAllChildren(shown);
      label = 'Press Ctrl+C';
    }
  }
</script>

<div class="flex items-start gap-3 rounded-md bg-well p-3">
  <code bind:this={shown} class="grow self-center text-xs break-all">{text}</code>
  <button type="button" class="button small" aria-live="polite" onclick={copy}>{label}</button>
</div>
