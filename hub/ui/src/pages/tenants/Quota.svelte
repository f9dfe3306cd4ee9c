<script lang="ts">
  interface Props {
    label: string;
    used: number;
    limit?: number | null;
    unit: (amount: number) => string;
  }

  const { label, used, limit, unit }: Props = $props();
  const share = $derived(limit == null || !used ? 0 : Math.min(1, used / limit));
</script>

<div class="grid min-w-32 gap-1.5">
  <p>
    {unit(used)}
    <span class="font-normal text-muted">{limit == null ? '(no limit)' : `of ${unit(limit)}`}</span>
  </p>
  {#if limit != null}
    <div
      class="h-1.5 rounded-full bg-line"
      role="meter"
      aria-label={label}
      aria-valuenow={used}
      aria-valuemax={limit}
    >
      <div
        class="h-full rounded-full {share >= 0.9 ? 'bg-warn' : 'bg-accent'}"
        style:width="{share * 100}%"
      ></div>
    </div>
  {/if}
</div>
