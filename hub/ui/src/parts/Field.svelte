<script lang="ts">
  import type { HTMLInputAttributes } from 'svelte/elements';

  const { label, hint, value, ...input }: HTMLInputAttributes & { label: string; hint?: string } =
    $props();
  const id = $props.id();
</script>

<div class="field">
  <label for={id}>{label}</label>
  <!-- A default, since a refresh of the page's data must not undo what was typed. -->
  <input
    {id}
    class="input"
    spellcheck="false"
    aria-describedby={hint && `${id}-hint`}
    defaultValue={value ?? ''}
    {...input}
  />
  {#if hint}<p id="{id}-hint" class="text-xs font-normal text-muted">{hint}</p>{/if}
</div>
