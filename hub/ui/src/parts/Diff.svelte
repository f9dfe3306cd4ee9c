<script lang="ts">
  /** A unified diff. */
  const { diff }: { diff: string } = $props();

  const TONES: Record<string, string> = {
    '+': 'tinted text-good',
    '-': 'tinted text-bad',
    '@': 'bg-well text-muted',
  };
  const hunks = $derived(diff.slice(Math.max(0, diff.search(/^@@/m))).trimEnd());
</script>

<div class="py-2 font-mono text-xs leading-5 whitespace-pre-wrap wrap-anywhere">
  {#each hunks.split('\n') as line, index (index)}
    <div class="pr-4 pl-12 -indent-8 {TONES[line.charAt(0)] ?? ''}">{line || ' '}</div>
  {/each}
</div>
