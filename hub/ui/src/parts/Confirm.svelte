<!-- @component Holds its form back until the name of what is to go has been typed. -->
<script lang="ts">
  import Field from './Field.svelte';

  const { name }: { name: string } = $props();
</script>

<Field label="Type {name} to confirm" required pattern={name} title={name} />
