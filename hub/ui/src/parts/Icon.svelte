<script module lang="ts">
  const PATHS = {
    apps: 'M8 2l5.5 3v6L8 14l-5.5-3V5zM2.5 5L8 8l5.5-3M8 8v6',
    catalog: 'M1.5 6h4v4h-4zM10.5 2h4v4h-4zM10.5 10h4v4h-4zM5.5 8H8M10.5 4H8v8h2.5',
    fleet: 'M2.5 3h11v4h-11zM2.5 9h11v4h-11zM5 5h.01M5 11h.01',
    tenants:
      'M6 7.5a2.25 2.25 0 100-4.5 2.25 2.25 0 000 4.5M2 13a4 3.5 0 018 0M10.5 3.2a2.2 2.2 0 010 4.1M12 10a3.5 3.5 0 012 3',
    events: 'M1.5 8h3l2-5 3 10 2-5h3',
    api: 'M5 4.5L1.5 8 5 11.5M11 4.5L14.5 8 11 11.5M9 3.5l-2 9',
    search: 'M7 12A5 5 0 107 2a5 5 0 000 10M10.5 10.5L14 14',
    theme: 'M13.5 9.5a5.75 5.75 0 11-7-7 5 5 0 007 7',
    leave: 'M6 2.5H3v11h3M6.5 8H14M11 5l3 3-3 3',
  };

  export type IconName = keyof typeof PATHS;
</script>

<script lang="ts">
  const { name }: { name: IconName } = $props();
</script>

<svg viewBox="0 0 16 16" class="size-4 shrink-0 fill-none stroke-current" aria-hidden="true">
  <path d={PATHS[name]} stroke-width="1.4" stroke-linecap="round" stroke-linejoin="round" />
</svg>
