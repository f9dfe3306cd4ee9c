<script lang="ts">
  import { sentence } from '../format';

  /** The first tab is the page's own address. */
  const { tabs, current, to }: { tabs: string[]; current: string; to: (tab: string) => string } =
    $props();
</script>

<nav class="flex gap-5 overflow-x-auto border-b" aria-label="Sections">
  {#each tabs as tab, index (tab)}
    <a
      class="border-b-2 border-transparent pb-2 font-medium text-muted -outline-offset-2 hover:text-ink aria-[current]:border-accent aria-[current]:text-ink"
      href={to(index ? tab : '')}
      aria-current={tab === (current || tabs[0]) ? 'page' : undefined}
    >
      {sentence(tab)}
    </a>
  {/each}
</nav>
