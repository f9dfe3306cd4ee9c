<!-- @component A table's cell for a message of any length. -->
<script lang="ts">
  const { text }: { text: string } = $props();
</script>

<td class="w-full min-w-56 whitespace-normal text-muted wrap-anywhere">{text}</td>
