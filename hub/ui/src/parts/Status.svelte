<script lang="ts">
  import { words } from '../format';
  import { tone } from '../tone';

  const { state }: { state: string } = $props();
</script>

<span
  class="tinted inline-flex items-center gap-1.5 rounded-full px-2 py-0.5 text-xs font-medium tracking-normal whitespace-nowrap {tone(
    state,
  )}"
>
  <span
    class={[
      'size-1.5 rounded-full bg-current',
      state === 'progressing' && 'motion-safe:animate-pulse',
    ]}
  ></span>{words(state)}
</span>
